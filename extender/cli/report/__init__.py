"""What `plan` says: gathered once, and written as text, JSON or a page."""
