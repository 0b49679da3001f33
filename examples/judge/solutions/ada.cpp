#include <stdio.h>
int main() {
    int n;
    long long x, here = 0, best = -(1LL << 62);
    scanf("%d", &n);
    while (n-- && scanf("%lld", &x)) {
        here = here > 0 ? here + x : x;
        if (here > best) best = here;
    }
    printf("%lld\n", (long long)best);
}
