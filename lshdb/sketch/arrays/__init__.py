"""The array arithmetic that every step of sketching rests on."""
