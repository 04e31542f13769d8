"""A linear readout per agent, Eq. 3 of Kanno & Uchida.

`torch.bmm` and `torch.sum` choose their order of summation from the batch size, which would
change an agent's bits with its company. These kernels sum each row in one fixed order.
"""
