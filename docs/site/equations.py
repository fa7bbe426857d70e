"""A Sphinx extension that passes each displayed equation to MathJax unchanged.

Sphinx would wrap a multi-line equation in a `split`, where its `\\tag` is an error.
"""

from docutils import nodes


def setup(app):
    app.connect("doctree-read", disable_wrapping)


def disable_wrapping(_app, document):
    for equation in document.findall(nodes.math_block):
        equation[:] = [nodes.Text(rf"\[{equation.astext()}\]")]
        equation["no-wrap"] = True
