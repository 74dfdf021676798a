"""Where frames come from. image.py, folder.py, video.py and camera.py each hold a `Source`, and opening.py picks one.

The other files find and decode images and videos. The workstation uses some of them too.
"""
