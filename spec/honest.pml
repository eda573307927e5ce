/* The log under an honest coordinator: properties 7 and 8 of SECURITY.md.

   Every party may crash once, between any two of its steps. After the first round, one site may
   leave for good. The steps of the run are the rounds and then the signing.

   tests/spec replays the lines that start with ">" on the real code. */

#include "common.h"

#define LAST (ROUNDS + 1)

/* A guard has the name of the ProtocolError.check that a site meets without it. */
#define pruned 1     /* prune only what every site has in its checkpoint */
#define old_key 2    /* write the checkpoint, and then advance the chain key */
#define threshold 3  /* a later epoch needs only T sites */

/* The log holds the outcomes after `cut`, up to `ended`. */
byte cut, ended;

/* The last step that a site has taken in memory, has on its disk, and has lost the key to. */
byte taken[N], checkpoint[N], forgotten[N];

/* `members` are the sites that still hold the open epoch's keys. */
byte here = EVERYONE, members, crashed;
bool coordinator_crashed;

#define at(i, step) (has(here, i) && taken[i] == step && checkpoint[i] == step && forgotten[i] == step)
#define ready (at(0, ended) | at(1, ended) << 1 | at(2, ended) << 2 | at(3, ended) << 3)
#define past(i) (checkpoint[i] > cut)
#define acknowledged (past(0) + past(1) + past(2) + past(3))

inline site(i) {
    if
    :: at(i, taken[i]) && taken[i] < ended ->
        printf("> take %d %d\n", i, taken[i] + 1);
        require(7, cut <= taken[i]);
        taken[i]++
    :: checkpoint[i] < taken[i] ->
        printf("> checkpoint %d %d\n", i, taken[i]);
        checkpoint[i] = taken[i]
    :: forgotten[i] < taken[i] && guard(old_key, checkpoint[i] == taken[i]) ->
        printf("> forget %d %d\n", i, taken[i]);
        forgotten[i] = taken[i]
    :: forgotten[i] > taken[i] ->
        printf("> take %d %d\n", i, taken[i] + 1);
        require(7, false)
    fi
}

/* The sites are alike, so it is enough that the last one may leave. */
#define may_leave(i) (i == N - 1 && ended)

inline fault(i) {
    if
    :: !has(crashed, i) ->
        printf("> crash %d\n", i);
        crashed = crashed | only(i);
        taken[i] = checkpoint[i]
    :: may_leave(i) ->
        printf("> leave %d\n", i);
        here = here & ~only(i)
    fi;
    members = members & ~only(i)
}

#define can_move(i) (has(here, i) && !at(i, ended))
#define moves(i) :: atomic { can_move(i) -> site(i) }
#define fails(i) :: atomic { has(here, i) && (!has(crashed, i) || may_leave(i)) -> fault(i) }
#define is_done(i) (!has(here, i) || at(i, LAST))
#define may_open (ready == EVERYONE || (ended && size(ready) >= T && WITHOUT != threshold))
#define can_work (ended < LAST && ((may_open && !within(ready, members)) || size(members & ready) >= T))

/* No fault has to happen, so the run must be able to go on without one. pan -l finds no cycle,
   so every execution comes to this end. */
init {
    do
    moves(0) moves(1) moves(2) moves(3)
    fails(0) fails(1) fails(2) fails(3)
    :: atomic { !coordinator_crashed -> coordinator_crashed = true; members = 0 }
    :: atomic {
        ended < LAST && may_open && !within(ready, members) ->
        members = ready;
        printf("> epoch %d\n", members)
    }
    :: atomic { ended < LAST && size(members & ready) >= T -> ended++; printf("> end %d\n", ended) }
    :: atomic {
        acknowledged >= T && guard(pruned, acknowledged == N) ->
        cut++;
        printf("> prune %d\n", cut)
    }
    :: !(can_work || can_move(0) || can_move(1) || can_move(2) || can_move(3)) -> break
    od;
    printf("> stop %d\n", here);
    require(8, is_done(0) && is_done(1) && is_done(2) && is_done(3))
}
