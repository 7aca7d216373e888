"""`dfah study`: its file, its variants, where it runs, and its page."""
