import ast
import inspect
from itertools import pairwise


def attribute_docstrings(cls):
    """The string below each assignment of a class, on one line. Python does not keep them."""
    found = {}
    for above, below in pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
        match above, below:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    return found
