"""Text, plots and HTML: the parts from which every report is made."""
