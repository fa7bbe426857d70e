"""Pickles from 0.2.0 and earlier look for `GLOMO` here, before their version can be checked."""


def __getattr__(name: str) -> None:
    if name == "GLOMO":
        raise ValueError("This GLOMO was pickled by tmgbook 0.2.0 or earlier. Fit the model again.")
    raise AttributeError(name)
