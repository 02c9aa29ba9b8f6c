"""From a web page's HTML to the text that `read_page` gives."""
