"""U-BDD and U-BDD++: building damage from pretrained foundation models.

The paper is Learning Efficient Unsupervised Satellite Image-based Building Damage Detection.
"""
