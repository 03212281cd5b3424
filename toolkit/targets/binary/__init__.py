"""A yes/no event, judged by a contingency table and forecast by a threshold."""
