"""Images, video, finding files, drawing, figures and tables."""
