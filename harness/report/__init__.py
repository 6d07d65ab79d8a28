"""What people look at: the report page, plots, and the spreadsheet of samples."""
