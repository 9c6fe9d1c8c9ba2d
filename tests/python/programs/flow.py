def leaf():
    pass


def fails():
    raise KeyError


def outer():
    leaf()
    try:
        fails()
    except KeyError:
        leaf()


outer()
