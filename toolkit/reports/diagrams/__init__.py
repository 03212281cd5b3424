"""The standard diagrams of forecast verification, each as a `Chart`."""
