"""The systems that the papers compare against."""
