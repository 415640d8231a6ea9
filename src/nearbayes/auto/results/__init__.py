"""What users get back: frozen dataclasses that turn into JSON and show themselves."""
