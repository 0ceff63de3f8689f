"""This machine's processes, folders, interpreters and GPUs, as the sandboxes use them."""
