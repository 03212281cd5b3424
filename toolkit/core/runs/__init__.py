"""Work that runs in parallel and survives interruption, and how anything is stored."""
