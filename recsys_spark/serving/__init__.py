"""A saved model that answers one request at a time, in this process and with no JVM."""
