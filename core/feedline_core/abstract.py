"""Abstract classes whose `isinstance` is as quick as any other's: it runs for every block."""

from abc import ABCMeta


class _Meta(ABCMeta):
    # Nothing is registered as a virtual subclass, which is what makes `ABCMeta`'s own slow.
    __instancecheck__ = type.__instancecheck__


class Abstract(metaclass=_Meta):
    pass
