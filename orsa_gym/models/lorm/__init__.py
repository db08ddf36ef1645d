"""LORM ("Unsupervised Learning of Object-Centric Representation from Multi-Viewpoint Scenes"), without poses."""
