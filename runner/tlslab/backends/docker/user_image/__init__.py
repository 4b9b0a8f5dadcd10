"""A user's own image. Only its throwaway containers are ever changed."""
