# RUN_AS="$(id -u):$(id -g)" docker compose up     trains, with TensorBoard at http://localhost:6006
x-common: &common
  build: .
  user: ${RUN_AS:-1000:1000}

services:
  train:
    <<: *common
    command: [train, num_seeds=16]
    environment:
      RC_RL_CACHE: /work/outputs/.cache # keeps the compiled kernels between runs
    volumes:
      - ./outputs:/work/outputs
    stop_grace_period: 2m # time to write a checkpoint
    deploy: # delete this block on a machine with no GPU
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

  tensorboard:
    <<: *common
    entrypoint: [tini, --, tensorboard, --logdir, outputs, --host, 0.0.0.0]
    volumes:
      - ./outputs:/work/outputs:ro
    ports:
      - 127.0.0.1:6006:6006
