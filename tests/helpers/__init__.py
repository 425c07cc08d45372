"""Generated datasets and process utilities that several tests share."""
