"""What the offline pages share: templates, styles and pictures of objects."""
