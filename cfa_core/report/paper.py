"""What the paper prints. These values stand beside ours, labelled, and never in their place."""

# Tables 3 and 4: mAP on DOTA's validation set with ResNet-50.
TABLE3 = {"baseline": 65.35, "ciou": 66.30, "hulls": 68.18, "splitting": 69.70, "cfa": 70.13}
# Fig. 8: only the best point of each sweep is in the text.
BEST = {"threshold": 0.2, "top_i": 6, "gamma": 0.75}
# Seconds for one 1024 × 1024 image with ResNet-50 on a Tesla V100.
SECONDS = {"baseline": 0.075, "cfa": 0.080}

# Table 1: AP by class in DOTA's order, then mAP. DRN is the detector that the text compares with.
TABLE1_COLUMNS = "PL BD BR GTF SV LV SH TC BC ST SBF RA HA SP HC mAP"
TABLE1 = {
    ("DRN", "Hourglass-104"): (
        *(88.91, 80.22, 43.52, 63.35, 73.48, 70.69, 84.94, 90.14),
        *(83.85, 84.11, 50.12, 58.41, 67.62, 68.60, 52.50, 70.70),
    ),
    ("CFA", "ResNet-101"): (
        *(89.26, 81.72, 51.81, 67.17, 79.99, 78.25, 84.46, 90.77),
        *(83.40, 85.54, 54.86, 67.75, 73.04, 70.24, 64.96, 75.05),
    ),
    ("CFA", "ResNet-152"): (
        *(89.08, 83.20, 54.37, 66.87, 81.23, 80.96, 87.17, 90.21),
        *(84.32, 86.09, 52.34, 69.94, 75.52, 80.76, 67.96, 76.67),
    ),
}
# Table 2: AP, AP75 and AR300 on SKU110K-R.
TABLE2 = {
    "YoloV3-Rotate": (49.1, 51.1, 58.2),
    "CenterNet-4point": (34.3, 19.6, 42.2),
    "CenterNet": (54.7, 61.1, 62.2),
    "DRN": (55.9, 63.1, 63.3),
    "CFA": (57.0, 63.5, 63.9),
}
