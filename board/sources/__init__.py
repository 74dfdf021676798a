"""Where frames come from: image files, folders, videos and cameras."""
