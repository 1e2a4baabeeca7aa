"""Pictures drawn with one line: an image becomes points, the points a tour, and the tour a file for a pen plotter."""
