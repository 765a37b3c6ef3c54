"""The book's own Sphinx extension: its references' style, its search, and its header's buttons."""

from collections.abc import Iterator
from typing import Any

from docutils import nodes
from pybtex.plugin import register_plugin
from pybtex.style.formatting import plain, toplevel
from pybtex.style.template import field, join, optional, optional_field, sentence, tag, words
from sphinx.application import Sphinx


class AstronomyStyle(plain.Style):
    """References as astronomy's journals print them, which need no title."""

    def get_article_template(self, entry: Any) -> Any:
        names = [str(person).strip("{}") for person in entry.persons["author"]]
        authors = " & ".join(names).replace("& others", "et al.")
        place = words[field("journal"), join[field("volume"), ", ", field("pages")]]
        return toplevel[
            sentence[tag("strong")[words[authors, field("year")]], optional[place]],
            sentence[optional[tag("em")[field("title")]]],
            sentence[optional_field("note")],
            self.format_web_refs(entry),
        ]


class Unindexed(nodes.General, nodes.Element):
    """Shows the node in its attribute "content", where the search index does not look."""


def _visit_unindexed(translator: Any, node: Unindexed) -> None:
    node["content"].walkabout(translator)
    raise nodes.SkipNode


def _prepare_search(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """Hide a page's folded code from search, and add the page's keywords."""
    for cell in list(doctree.findall(nodes.container)):
        if {"tag_hide-input", "tag_hide-cell"} & set(cell["classes"]):
            for code in list(cell.findall(nodes.literal_block)):
                code.parent.replace(code, Unindexed(content=code))
    if keywords := app.config.halolib_keywords.get(name):
        doctree.append(nodes.meta(name="keywords", content=", ".join(keywords)))


def _buttons(buttons: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for button in buttons:
        yield button
        yield from _buttons(button.get("buttons", []))


def _aim_buttons(app: Sphinx, name: str, _: str, context: dict[str, Any], __: Any) -> None:
    """A generated page is not in the repository, so its buttons lead to what it was made from."""
    if origin := app.config.halolib_origins.get(name):
        for button in _buttons(context.get("header_buttons", [])):
            if "url" in button:
                own = f"/{name}{context['page_source_suffix']}"
                button["url"] = button["url"].replace(own, f"/{origin}")


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    register_plugin("pybtex.style.formatting", "astronomy", AstronomyStyle, force=True)
    app.set_html_assets_policy("always")  # Sphinx cannot see that an output needs MathJax
    app.add_config_value("comments_config", {}, "")  # Jupyter Book sets it, used or not
    app.add_config_value("halolib_keywords", {}, "")
    app.add_config_value("halolib_origins", {}, "")
    app.add_node(Unindexed, html=(_visit_unindexed, None))
    app.connect("doctree-resolved", _prepare_search)
    app.connect("html-page-context", _aim_buttons, priority=900)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
