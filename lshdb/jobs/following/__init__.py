"""``follow``: ``attaching`` ties a collection to a user's table, and ``follower`` then keeps it in step."""
