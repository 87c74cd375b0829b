"""Views of finished results. They read only a result's tables, never rows."""
