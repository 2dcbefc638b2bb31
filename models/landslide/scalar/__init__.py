"""SCALAR's label-free adaptation.

The paper is SCALAR: Scale Anchoring and Label-Free Recalibration, for cross-sensor landslide mapping.
"""
