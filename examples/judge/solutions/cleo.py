n, *a = map(int, open(0).read().split())
best = max(a[0], a[0] + a[1], a[1])
here = max(a[0] + a[1], a[1])
for x in a[2:]:
    here = max(here + x, x)
    best = max(best, here)
print(best)
