"""Reading imagery and elevation onto a metric grid."""
