"""Small logs in the two formats that `import` reads. Their cells are separated by bars here."""

AUTORESEARCH = """\
commit|val_bpb|memory_gb|status|description
a1b2c3d|0.997900|44.0|keep|baseline
b2c3d4e|0.993200|44.2|keep|raise the rate to 0.04, with warm-up
c3d4e5f|1.005000|44.0|discard|switch to GeLU → no gain
d4e5f6a|0.000000|0.0|crash|double the width (out of memory)
e5f6a7b|0.991000|45.1|keep|tie the "lm head"; drop its bias
""".replace("|", "\t")

PAPER = """\
exp_id|timestamp|specialist|parent_exp|baseline_exp|hypothesis|expected_delta|status|accuracy|artifact_bytes|total_s|notes
000|2026-04-28T06:21:17Z|baseline|||the seed recipe|0|baseline|0.812500|||reference
001|2026-04-28T07:00:00Z|arch|000|000|wider, shallower|+0.01|keep|0.825000|15990719|1462.5|fits
002|2026-04-28T07:10:00Z|opt|exp_000|001|"a ""warm"" start"|+0.02|size_blocked|0.900000|16001408|1473.0|too large
003|2026-04-28T08:00:00Z|opt|001|001|less decay|-0.005|discard|0.820000|15990001|1400.0|no better
004|2026-04-28T09:00:00Z|arch|001|001|rotary positions|+0.01|keep|0.837500|15990500|1410.0|
""".replace("|", "\t")
