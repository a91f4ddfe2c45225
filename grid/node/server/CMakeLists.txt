grid_layer(node/server
    SOURCES acceptor.c admission.c budget.c connection.c nesting.c request.c router.c server.c
            session.c spill.c
    USES node/runtime)
