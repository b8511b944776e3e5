"""What Django looks for in an installed app."""
