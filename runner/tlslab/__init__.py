"""tlslab: why is HTTPS slow, or broken, in this Python environment, and what fixes it?"""
