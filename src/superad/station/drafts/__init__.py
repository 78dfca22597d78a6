"""Products that are being set up on the page. A draft leads to the model of one view."""
