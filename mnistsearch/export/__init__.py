"""Keras, TFLite and C files from a model and a data set, each checked by running it.

`forms` makes them, `folder` writes them, and `prediction` runs them on image files. Of these,
only `forms` imports Keras.
"""
