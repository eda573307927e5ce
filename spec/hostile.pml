/* Version 2 of the protocol under a hostile coordinator: properties 1 to 6 of SECURITY.md.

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

/* The open epoch. `alive` are the members that have not crashed in it. */
byte epoch, members, alive;

/* The open round: who has done what, and the cohort and the list that each was shown. */
byte round, offered, charged, pledged, released;
byte cohort[HONEST], list[HONEST];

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
    :: members = EVERYONE
    :: epoch > 1 -> if :: members = 7 :: members = 11 :: members = 13 :: members = 14 fi
    fi;
    alive = members;
    printf("> epoch %d\n", members)
}

/* An offer takes nothing from the coordinator's choices, so every site that may makes one. */
inline offer() {
    if
    :: has(alive, i) && guard(old_round, round >= pledged_round[i]) ->
        offered = offered | only(i);
        printf("> begin %d %d\n", i, round);
        if
        :: WITHOUT != charge_first -> charged = charged | only(i)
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
        require(5, has(charged, i))
    :: else
    fi
}

/* Two ways to ask for a second upload: skip the round and begin it again, or give the old epoch's
   Hellos to a site that has restarted. It has begun this round, and its key is new. */
inline upload_again() {
    if
    :: cohort[i] && guard(mask_reuse, false) ->
        printf("> skip %d\n", i);
        printf("> begin %d %d\n", i, round);
        require(1, false)
    :: cohort[i] && guard(own_key, false) ->
        printf("> old-hellos %d\n", i);
        require(1, false)
    :: else
    fi
}

inline store_pledge() {
    pledged_round[i] = round;
    pledged_list[i] = set
}

inline send_pledge() {
    list[i] = set;
    pledged = pledged | only(i)
}

#define is_list(sites) (is_quorum(sites) && has(sites, i) && within(sites, cohort[i]) && \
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
        offered = members & COLLUDER;
        printf("> round %d\n", round);
        each_site(offer)
    }
    each_site(upload);
    atomic { each_site(upload_again); offered = 0; charged = 0 }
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
