"""Plans a batch in one compiled call, in scalar code for one sample at a time.

    steps --drawing.py--> operations --folding.py--> passes for each pixel field
                                     --instances.py--> boxes, keypoints and instance masks

Everything that it makes lies in one arena, as records that are linked by their addresses. Its
arithmetic is never fused, so that every processor draws the same numbers.
"""
