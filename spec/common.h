/* What both models share. A set of sites is a byte, with one bit for each site. */

#define N 4        /* sites */
#define T 3        /* the threshold: n - k, with k = 1 */
#define ROUNDS 2
#define EVERYONE 15

#define has(set, site) (((set) >> (site)) & 1)
#define only(site) (1 << (site))
#define size(set) (has(set, 0) + has(set, 1) + has(set, 2) + has(set, 3))
#define within(set, other) (((set) & ~(other)) == 0)

/* `spin -DWITHOUT=second_list` takes that guard out. */
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define guard(name, holds) (WITHOUT == name || (holds))

/* `spin -DONLY=3` checks that property alone. The line before a failed assertion names it. */
#ifndef ONLY
#define ONLY 0
#endif
#define require(number, holds) \
    if :: (holds) || (ONLY && ONLY != number) :: else -> printf("> violated %d\n", number); assert(false) fi
