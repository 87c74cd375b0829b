"""Results as HTML. Modules here make blocks of plain text; only the templates write markup."""
