/* The protocol under a hostile coordinator: properties 1 to 6 of SECURITY.md.

   Sites 0 to 2 are honest. Site 3 sides with the coordinator, and signs anything. The coordinator
   may give each site any list of messages that have been signed, or nothing. There is no
   cryptography: a signature cannot be forged, and T shares give a secret.

   An honest site goes through epochs, rounds and stages in rising order, and a message counts only
   in its own epoch and round. So every execution can be sorted into that order, with the same
   messages at each site, and only sorted ones are searched.

   tests/spec replays the lines that start with ">" on the real sites. */

#include "common.h"

#define EPOCHS 2
#define HONEST 3
#define COLLUDER 8

/* A guard has the name of its ProtocolError.check. The last three are no checks: they are the
   order of two steps, and that a site releases one kind of share for each member. */
#define mask_reuse 1
#define own_key 2
#define old_round 3
#define second_list 4
#define threshold 5
#define survivors 6
#define second_model 7
#define confirmation 8
#define store_first 9
#define charge_first 10
#define one_kind 11

/* On a site's disk. Nothing else outlives an epoch. */
byte pledged_round[HONEST], pledged_list[HONEST], signed_model[HONEST];

/* The open epoch. `alive` are its sites that have not crashed in it. */
byte epoch, alive;

/* In a site's process: whether the epoch has its key, and the last round that it has begun. */
byte keyed, begun[HONEST];

/* The open round: who has done what, and the cohort and the list that each was shown. */
byte round, offered, pledged, released;
byte cohort[HONEST], list[HONEST], charges[HONEST], uploads[HONEST];

/* The signing: each site's model, and who has signed theirs in this epoch. */
byte model[HONEST], confirmed;

/* For the properties alone. */
byte released_list[ROUNDS + 1], final_model;

byte i, set;

/* One option for each set of sites that passes. */
#define any_set(passes) \
    :: passes(1) -> set = 1 :: passes(2) -> set = 2 :: passes(3) -> set = 3 \
    :: passes(4) -> set = 4 :: passes(5) -> set = 5 :: passes(6) -> set = 6 \
    :: passes(7) -> set = 7 :: passes(8) -> set = 8 :: passes(9) -> set = 9 \
    :: passes(10) -> set = 10 :: passes(11) -> set = 11 :: passes(12) -> set = 12 \
    :: passes(13) -> set = 13 :: passes(14) -> set = 14 :: passes(15) -> set = 15
#define is_quorum(sites) guard(threshold, size(sites) >= T)

inline may_crash() {
    if
    :: skip
    :: alive = alive & ~only(i); printf("> crash %d\n", i)
    fi
}

/* The first epoch needs every site, and a later one T. */
inline open_epoch() {
    if
    :: alive = EVERYONE
    :: epoch > 1 -> if :: alive = 7 :: alive = 11 :: alive = 13 :: alive = 14 fi
    fi;
    printf("> epoch %d\n", alive)
}

inline charge() {
    charges[i]++
}

/* An offer takes nothing from the coordinator's choices, so every site that may makes one. */
inline offer() {
    if
    :: has(alive, i) && guard(own_key, has(keyed, i)) && guard(mask_reuse, round > begun[i]) &&
            guard(old_round, round >= pledged_round[i]) ->
        begun[i] = round;
        if :: WITHOUT != charge_first -> charge() :: else fi;
        may_crash();
        if
        :: has(alive, i) -> offered = offered | only(i); printf("> begin %d %d\n", i, round)
        :: else
        fi
    :: else
    fi
}

#define is_cohort(sites) (is_quorum(sites) && has(sites, i) && within(sites, offered))

inline upload() {
    if any_set(is_cohort) :: true fi;
    if
    :: set ->
        cohort[i] = set;
        printf("> cohort %d %d\n", i, set);
        uploads[i]++;
        require(1, uploads[i] == 1);
        require(5, uploads[i] <= charges[i]);
        if :: WITHOUT == charge_first -> charge() :: else fi
    :: else
    fi
}

/* Two ways to ask for a second upload: skip the round and begin it again, or give the old epoch's
   Hellos to a site that has restarted. A site that refuses takes no further part. */
inline upload_again() {
    if
    :: uploads[i] ->
        if
        :: printf("> skip %d\n", i)
        :: keyed = keyed & ~only(i); begun[i] = 0; printf("> restart %d\n", i)
        fi;
        offered = offered & ~only(i);
        offer();
        if
        :: has(offered, i) -> upload()
        :: else -> alive = alive & ~only(i)
        fi
    :: true
    fi
}

/* The next round has a higher number, so none of this matters to it. */
inline close_uploads() {
    begun[i] = 0;
    charges[i] = 0;
    uploads[i] = 0
}

inline store_pledge() {
    pledged_round[i] = round;
    pledged_list[i] = set
}

inline send_pledge() {
    list[i] = set;
    pledged = pledged | only(i)
}

#define is_list(sites) (is_quorum(sites) && has(sites & alive, i) && within(sites, cohort[i]) && \
    guard(second_list, pledged_round[i] != round || pledged_list[i] == sites))

inline pledge() {
    if any_set(is_list) :: true fi;
    if
    :: set ->
        printf("> survivors %d %d\n", i, set);
        if :: WITHOUT != store_first -> store_pledge() :: else -> send_pledge() fi;
        may_crash();
        if
        :: has(alive, i) && WITHOUT != store_first -> send_pledge()
        :: has(alive, i) && WITHOUT == store_first -> store_pledge()
        :: else
        fi
    :: else
    fi
}

#define agrees(sites, j) (!has(sites, j) || (cohort[j] == cohort[i] && list[j] == list[i]))
#define are_pledges(sites) (is_quorum(sites) && has(pledged & alive, i) && \
    within(sites, (pledged | COLLUDER) & list[i]) && \
    guard(survivors, agrees(sites, 0) && agrees(sites, 1) && agrees(sites, 2)))

/* A release only adds to what the coordinator knows, so it takes every one that it can get. */
inline release() {
    if any_set(are_pledges) :: else fi;
    if
    :: set ->
        released = released | only(i);
        printf("> pledges %d %d\n", i, set);
        require(2, !released_list[round] || released_list[round] == list[i]);
        released_list[round] = list[i]
    :: else
    fi
}

/* Site j releases a share of a survivor's seed, and of any other member's key. The colluder has
   one share of each secret. */
#define seed_share(j, of) (has(released, j) && has(list[j], of))
#define key_share(j, of) (has(released, j) && has(cohort[j], of) && guard(one_kind, !has(list[j], of)))
#define seed_known(of) (1 + seed_share(0, of) + seed_share(1, of) + seed_share(2, of) >= T)
#define key_known(of) (1 + key_share(0, of) + key_share(1, of) + key_share(2, of) >= T)
#define pair_known(j) (j == i || !has(cohort[i], j) || key_known(j))

/* With t - c = 2, a sum that is too small is one honest upload with all its masks known. */
inline examine() {
    require(3, !(cohort[i] && seed_known(i) && key_known(i)));
    require(4, !(cohort[i] && seed_known(i) && pair_known(0) && pair_known(1) && pair_known(2)))
}

/* The coordinator and the colluder can forge sums, so they choose each site's model. */
inline sign() {
    if :: model[i] = 1 :: model[i] = 2 fi;
    if
    :: has(alive, i) && guard(second_model, !signed_model[i] || signed_model[i] == model[i]) ->
        printf("> sign %d %d\n", i, model[i]);
        signed_model[i] = model[i];
        may_crash();
        confirmed = confirmed | (alive & only(i))
    :: true
    fi
}

#define same_model(sites, j) (!has(sites, j) || model[j] == model[i])
#define are_signatures(sites) (is_quorum(sites) && within(sites, confirmed | COLLUDER) && \
    guard(confirmation, same_model(sites, 0) && same_model(sites, 1) && same_model(sites, 2)))

/* A site that did not sign may take the signatures from the log. */
inline finish() {
    if any_set(are_signatures) :: true fi;
    if
    :: set ->
        printf("> finish %d %d %d\n", i, model[i], set);
        require(6, !final_model || final_model == model[i]);
        final_model = model[i]
    :: else
    fi
}

#define at_site(site, action) atomic { i = site; action(); i = 0; set = 0 }
#define each_site(action) at_site(0, action); at_site(1, action); at_site(2, action)

inline forget() {
    cohort[i] = 0;
    list[i] = 0;
    model[i] = 0
}

inline a_round() {
    atomic {
        offered = alive & COLLUDER;
        keyed = alive;
        printf("> round %d\n", round);
        each_site(offer)
    }
    each_site(upload);
    atomic { each_site(upload_again); each_site(close_uploads); offered = 0; keyed = 0 }
    each_site(pledge);
    each_site(release);
    atomic {
        each_site(examine);
        each_site(forget);
        pledged = 0;
        released = 0
    }
}

/* The rounds and the signing share no variable, so each is searched by itself. */
init {
    bool is_signing;
    if :: is_signing = true :: is_signing = false fi;
    for (epoch : 1 .. EPOCHS) {
        atomic { open_epoch() }
        if
        :: is_signing ->
            each_site(sign);
            each_site(finish);
            atomic { each_site(forget); confirmed = 0 }
        :: else ->
            for (round : 1 .. ROUNDS) { a_round() }
        fi
    }
}
