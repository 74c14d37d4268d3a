"""Pages and figures of finished runs and studies."""
