"""Adapters for frameworks, one module each. None is imported until you name it.

They are `ase`, `metatomic`, `nequip`, `pyg`, `schnetpack`, `torchani` and `torchsim`.
"""
