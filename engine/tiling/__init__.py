"""Running a function over a scene's blocks: on threads or a cluster, and resumably."""
