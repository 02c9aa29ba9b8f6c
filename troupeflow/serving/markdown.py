"""A model's Markdown as HTML that runs no script and loads nothing."""

import nh3

from troupeflow.views.markdown import markdown_html

_CLEANER = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)


def safe_html(markdown: str) -> str:
    return _CLEANER.clean(markdown_html(markdown))
