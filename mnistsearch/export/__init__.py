"""Keras, TFLite and C files from a model and a data set, each checked by running it.

`forms` makes them, and `folder` writes them. Only the first imports Keras.
"""
