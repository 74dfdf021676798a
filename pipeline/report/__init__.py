"""The HTML reports, with their verdict, tables, plots and pictures."""
